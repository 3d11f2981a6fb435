"""The operators on OpenGL ES."""
