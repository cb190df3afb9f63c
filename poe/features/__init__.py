"""What is known of the items: features, pictures, sounds, texts and properties."""
