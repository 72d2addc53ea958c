"""Users' names and messages stay text, wherever we write them."""

import sys

import pytest

import autograph as tf

TEXT = "a\"b'c\\d\n} */ ; {0} %s %n é 名 \U0001f600 '''"


def test_names_and_messages_pass_through_every_stage_and_a_saved_model(backend, tmp_path, capsys):
    module = tf.Module()
    module.scale = tf.Variable(2.0, name=TEXT)

    def größe(名):
        tf.print(TEXT, 名[0], output_stream=sys.stdout)
        tf.debugging.assert_positive(名, message=TEXT)
        if 名[0] > 5:
            raise ValueError(TEXT)
        return {TEXT: tf.multiply(名, module.scale, name=TEXT), "text": tf.constant(TEXT)}

    größe.__name__ = größe.__qualname__ = TEXT
    module.run = tf.function(größe, input_signature=[tf.TensorSpec([20], name=TEXT)])
    for stage in ("llvm", "cuda"):
        assert "*/ ;" not in module.run.get_concrete_function().compiler_ir(stage)
    tf.saved_model.save(module, folder := tmp_path / "mödel 'a\"", signatures={})
    for function in (module.run, tf.saved_model.load(folder).run):
        for _ in range(2):
            result = function(tf.ones([20]))
            assert result[TEXT][0] == 2 and result["text"].numpy().decode() == TEXT
            assert TEXT in capsys.readouterr().out
        for bad, kind in ((-1.0, tf.errors.InvalidArgumentError), (9.0, ValueError)):
            with pytest.raises(kind) as raised:
                function(tf.fill([20], bad))
            assert TEXT in str(raised.value)
