"""Text to ids: loading and training tokenizers, and the engines that encode with them."""
