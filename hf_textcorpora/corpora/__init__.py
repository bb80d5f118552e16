"""Files to text: the builder behind `load_dataset("hf_textcorpora", ...)`, its readers, shapes and presets."""
