"""Other formats: reading TFRecord and TFDS where they lie, and converting to and from the rest."""
