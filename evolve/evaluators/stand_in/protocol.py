"""What a link and a session must agree on.

A link sends one of two letters, followed by a pickle:

- REQUEST has an action, its arguments, the objects to let go, and the states of the random generators.
- ANSWER has the result of what the program asked of the evaluator, or else the exception that it raised.

A session sends data in the encoding of `wire`:

- ["value", result] or ["error", number, class, base, message, frames] ends a request. The number is that of
  the evaluator's own exception, if the program only let that pass.
- ["ask", number, operation, arguments] uses something that the evaluator has lent.
"""

REQUEST = b"?"
ANSWER = b"="
OWN_TYPE = "own "  # This comes before the name of a handle's type, if the program defines that type.
