"""TFRecord files and TFDS folders, read where they lie and with no TensorFlow."""
