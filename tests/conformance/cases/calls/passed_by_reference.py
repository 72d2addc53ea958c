"""Variables and older containers cross a call as themselves."""


from casekit import case, tf

c = tf.constant


@case
def nested_function_returns_a_variable_read_later():
    v = tf.Variable(1.0)
    get = tf.function(lambda: v)
    @tf.function
    def f():
        w = get()
        v.assign(5.0)
        return w + 0
    return f()


@case
def variable_given_to_a_signature_is_assigned():
    @tf.function(input_signature=[tf.TensorSpec([])])
    def f(x):
        v.assign_add(1.0)
        return x + 0
    v = tf.Variable(0.0)
    return f(v)


@case
def returned_list_is_the_attribute():
    class Model:
        def __init__(self):
            self.outputs = []
        @tf.function
        def __call__(self, x):
            self.outputs.append(x * 2)
            return self.outputs
    m = Model()
    first = m(c(1))
    m(c(2))
    return len(first)
