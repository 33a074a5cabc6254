"""`python -m tritonpack`"""

from tritonpack.cli import main

main()
