"""Private. Saved models behind TensorFlow Serving's REST API. `application` and `server` need the extra `serve`.

Read `application.py` first, for the routes. A request goes from there through `protocol.py`, `signatures.py` and
`tensors.py`, to the model that `versions.py` keeps ready. `server.py` is the process around them.
"""
