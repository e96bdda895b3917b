"""cuDNN, through its Python front end."""

OPS = ("conv",)
