"""Files to text: the builder behind `load_dataset("hf_textcorpora", ...)`, its readers and the families."""
