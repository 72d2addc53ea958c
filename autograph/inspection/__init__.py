"""Private. `tf.explain` and `tf.profile`, which show users what the compiler made of their source.

The way in is `autograph.api.inspection`. Read `listing.py` first, for the annotated source that both print, and then
`explanation.py` or `profile.py`.
"""
