"""A server for saved models, with TensorFlow Serving's REST API. `application` and `server` need the extra `serve`."""
