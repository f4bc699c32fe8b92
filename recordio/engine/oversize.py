class Oversize(Exception):
    """Several records would take more memory than their reader allowed, so none was read.

    Whoever set the limit catches this and asks for fewer. It never reaches a user.
    """

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.size = size
