"""Packing, done slowly on lists."""


def packed_model(sequences, length, method, bins):
    rows, open_rows = [], []

    def room(row):
        return length - sum(map(len, row))

    for rest in sequences:
        while rest:
            if method == "cut":
                fitting = [row for row in rows[-1:] if room(row)]
            else:
                fitting = [row for row in open_rows if room(row) >= min(len(rest), length)]
            if not fitting:
                rows.append([])
                open_rows = [*open_rows, rows[-1]] if len(open_rows) < bins else rows[-1:]
            row = min(fitting or rows[-1:], key=room)
            size = room(row)
            row.append(rest[:size])
            rest = rest[size:]
    return [
        {
            "tokens": [token for piece in row for token in piece] + [0] * room(row),
            "segment_ids": [n for n, piece in enumerate(row, 1) for _ in piece] + [0] * room(row),
            "positions": [n for piece in row for n in range(len(piece))] + [0] * room(row),
        }
        for row in rows
    ]
