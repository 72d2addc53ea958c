"""The names that programs written for TensorFlow rely on, by namespace or class."""

REQUIRED = {
    "": """
        function Tensor Variable TensorArray TensorShape TensorSpec IndexedSlices Module GradientTape
        UnconnectedGradients RegisterGradient custom_gradient stop_gradient cond switch_case while_loop map_fn
        vectorized_map scan foldl print py_function numpy_function executing_eagerly is_tensor device name_scope
        init_scope control_dependencies get_logger newaxis __version__ constant convert_to_tensor zeros ones fill
        zeros_like ones_like range linspace meshgrid one_hot sequence_mask identity shape size rank ensure_shape bitcast
        reshape expand_dims squeeze transpose broadcast_to concat stack unstack split tile repeat pad reverse roll slice
        gather gather_nd boolean_mask where scatter_nd tensor_scatter_nd_update tensor_scatter_nd_add
        tensor_scatter_nd_sub tensor_scatter_nd_min tensor_scatter_nd_max sort argsort searchsorted unique clip_by_value
        clip_by_norm clip_by_global_norm truncatediv truncatemod DType as_dtype cast complex bool int8 int16 int32 int64
        uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128 string add subtract multiply divide
        negative add_n abs sign square sqrt pow exp floor round maximum minimum sin cos tan asin acos atan atan2 sinh
        cosh tanh asinh acosh atanh sigmoid equal not_equal less less_equal greater greater_equal logical_and logical_or
        logical_not argmax argmin cumsum reduce_sum reduce_prod reduce_mean reduce_max reduce_min reduce_all reduce_any
        reduce_logsumexp matmul einsum tensordot norm eye
    """,
    "dtypes": """
        DType as_dtype cast complex bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64
        complex64 complex128 string
    """,
    "math": """
        add subtract multiply divide negative add_n abs sign square sqrt pow exp floor round maximum minimum sin cos tan
        asin acos atan atan2 sinh cosh tanh asinh acosh atanh sigmoid equal not_equal less less_equal greater
        greater_equal logical_and logical_or logical_not argmax argmin cumsum reduce_sum reduce_prod reduce_mean
        reduce_max reduce_min reduce_all reduce_any reduce_logsumexp log log1p expm1 rsqrt reciprocal ceil floordiv
        floormod mod divide_no_nan multiply_no_nan xlogy squared_difference softplus log_sigmoid erf erfc erfinv lgamma
        digamma is_nan is_inf is_finite logical_xor real imag conj angle reduce_std reduce_variance count_nonzero
        cumprod cumulative_logsumexp top_k bincount l2_normalize polyval segment_sum segment_mean segment_max
        segment_min segment_prod unsorted_segment_sum unsorted_segment_mean unsorted_segment_max unsorted_segment_min
    """,
    "bitwise": "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift",
    "linalg": """
        matmul einsum tensordot norm eye matvec matrix_transpose adjoint cross diag diag_part set_diag band_part trace
        global_norm inv pinv det logdet slogdet solve triangular_solve lstsq cholesky cholesky_solve qr svd eigh
        eigvalsh expm
    """,
    "signal": "fft ifft rfft irfft fft2d ifft2d",
    "nn": """
        relu leaky_relu elu gelu silu sigmoid tanh softplus softmax log_softmax top_k bias_add dropout moments
        batch_normalization embedding_lookup l2_loss conv1d conv2d conv2d_transpose depthwise_conv2d max_pool2d
        avg_pool2d softmax_cross_entropy_with_logits sparse_softmax_cross_entropy_with_logits
        sigmoid_cross_entropy_with_logits
    """,
    "random": """
        set_seed uniform normal truncated_normal categorical gamma poisson shuffle stateless_uniform stateless_normal
        stateless_categorical split Generator get_global_generator
    """,
    "debugging": """
        Assert assert_equal assert_near assert_less assert_less_equal assert_greater assert_greater_equal
        assert_positive assert_non_negative assert_rank assert_all_finite check_numerics
    """,
    "errors": "OpError InvalidArgumentError NotFoundError OutOfRangeError",
    "nest": "flatten map_structure pack_sequence_as assert_same_structure is_nested",
    "data": "Dataset AUTOTUNE",
    "data.Dataset": """
        from_tensor_slices from_tensors from_generator range zip map filter flat_map batch padded_batch unbatch shuffle
        repeat take skip enumerate concatenate cache prefetch reduce cardinality as_numpy_iterator element_spec
    """,
    "optimizers": "SGD Adam RMSprop",
    "keras.optimizers": "SGD Adam RMSprop",
    "train": "Checkpoint CheckpointManager latest_checkpoint list_variables",
    "saved_model": "save load",
    "autograph": "to_code to_graph experimental.set_loop_options experimental.do_not_convert experimental.Feature",
    "config": """
        run_functions_eagerly functions_run_eagerly list_physical_devices set_visible_devices
        experimental.list_physical_devices experimental.set_memory_growth threading.set_intra_op_parallelism_threads
        threading.set_inter_op_parallelism_threads optimizer.get_experimental_options optimizer.set_experimental_options
    """,
}

MEMBERS = {
    "Tensor": "shape dtype ndim device numpy get_shape set_shape ref",
    "Variable": """
        shape dtype name trainable numpy value read_value ref assign assign_add assign_sub scatter_add scatter_sub
        scatter_update scatter_nd_update scatter_nd_add scatter_nd_sub
    """,
    "TensorArray": "read write stack unstack gather scatter concat split size",
    "IndexedSlices": "values indices",
    "TensorShape": "rank ndims as_list num_elements concatenate is_fully_defined is_compatible_with",
    "TensorSpec": "shape dtype name from_tensor is_compatible_with",
    "DType": "name size min max as_numpy_dtype is_floating is_integer is_complex",
    "GradientTape": "watch watched_variables gradient jacobian batch_jacobian stop_recording reset",
    "UnconnectedGradients": "NONE ZERO",
    "Module": "name variables trainable_variables submodules",
    "optimizers.Adam": "apply_gradients learning_rate iterations",
    "random.Generator": "from_seed from_non_deterministic_state reset_from_seed normal uniform split state",
}
