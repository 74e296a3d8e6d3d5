from streamrules import Block, Stream


class Kept(Stream):
    def __init__(self, rows, ready=()):
        self.rows, self.ready = rows, ready
        super().__init__()

    def blocks(self):
        yield Block.of(self.rows)


def test_a_stream_that_holds_its_data_does_not_print_it():
    rows = [({"secret": 1234}, "a")] * 2000
    assert (
        repr(Kept(rows, [Block.of(rows)]))
        == "Kept(rows=<2,000 items>, ready=[<Block of 2,000 rows>])"
    )
