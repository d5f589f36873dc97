"""The option of the commands that read one program."""

import click

level_option = click.option("--level", metavar="NAME", help="A lower level of IR, such as kernels.")
