"""`python -m hf_textcorpora`, which is how `torchrun -m` starts the command line."""

from hf_textcorpora.cli import main

main()
