import sys

from workbench.cli import main

if __name__ == "__main__":  # TensorRT-LLM's workers import the main module again
    sys.exit(main())
