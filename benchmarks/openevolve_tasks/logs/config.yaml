prompt:
  system_message: |
    Improve a model that predicts a server's log, one character at a time, as a compressor would.

    `Model(alphabet)` is made once. Before each character, `model.predict()` returns one positive weight for each
    character of `alphabet`, in its order. The weights are normalised for you. Then `model.update(character)`
    says which character came. The log has 250 lines, and about 12,000 characters. Each line has a time, a user,
    a request's number, a method, a path, a status, a size and a duration. The fields depend on one another, and on
    earlier lines, in ways that you must find.

    The score is the compression ratio: 8 bits for each character, divided by the bits that your predictions cost.

    Use only the standard library and NumPy. Be deterministic, and keep well under the limit of 20 seconds in all.
evaluator:
  timeout: 20
