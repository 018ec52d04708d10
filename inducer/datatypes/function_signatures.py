"""Argument counts and usage examples of the built-in functions."""

_VARIADIC = 1000  # the maximum argument count of a variadic function
# By function name: the minimum argument count, the maximum, and a usage example.
FUNCTION_SIGNATURES = {
    "min": (2, _VARIADIC, "min(Rent, Cap)"),
    "max": (2, _VARIADIC, "max(0, Income - 100)"),
    "abs": (1, 1, "abs(Paid - Owed)"),
    "round": (1, 2, "round(Price), or round(Price, 2) for two decimals"),
    "floor": (1, 1, "floor(Days / 7)"),
    "coalesce": (2, _VARIADIC, "coalesce(Bonus, 0)"),
    "year": (1, 1, "year(Born)"),
    "month": (1, 1, "month(Born)"),
    "weekday": (1, 1, "weekday(Paid)"),
    "hour": (1, 1, "hour(Paid)"),
    "years": (2, 2, "years(Born, Claim)"),
}
