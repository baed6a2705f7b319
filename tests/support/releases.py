"""Notes whose codes differ between FY2026 and FY2027, with or without `icdserve update`."""

from datetime import date

IN_2026 = date(2026, 6, 1)
IN_2027 = date(2026, 10, 1)

# The text, its codes in FY2026, and its codes in FY2027.
CASES = [
    ("Dilated cardiomyopathy.", "I42.0", "I42.00"),
    ("Familial dilated cardiomyopathy.", "I42.0", "I42.01"),
    ("Dilated cardiomyopathy. Familial dilated cardiomyopathy.", "I42.0", "I42.01"),
    ("Nonischemic cardiomyopathy.", "I42.8", "I42.89"),
    ("Plantar fasciitis.", "M72.2", "M67.A09"),
    ("Plantar fasciitis of the right foot.", "M72.2", "M67.A01"),
    ("Left plantar fasciitis with left foot pain.", "M72.2", "M67.A02"),
    ("Bilateral plantar fasciitis.", "M72.2", "M67.A01 M67.A02"),
    ("Plantar fascial fibromatosis of the left foot.", "M72.2", "M72.22"),
    ("Qualitative platelet defect.", "D69.1", "D69.19"),
    ("Glanzmann's disease.", "D69.1", "D69.11"),
    ("Brugada syndrome.", "I49.8", "I49.81"),
    ("Nodal rhythm disorder.", "I49.8", "I49.89"),
    ("Anorexia nervosa, BMI 18.4.", "F50.00 Z68.1", "F50.00 Z68.18"),
    ("Anorexia nervosa, BMI 18.5.", "F50.00 Z68.1", "F50.00 Z68.19"),
    ("Anorexia nervosa, BMI 19.", "F50.00 Z68.1", "F50.00 Z68.19"),
    ("Toxic effect of other organic solvents, assault.", "T52.8X3A", "T52.893A"),
]


def get_codes(coder, text, service_date=None):
    """Return the codes that `coder`, or a client, accepts for `text`, sorted and joined."""
    result = coder.code(text, service_date=service_date)
    return " ".join(sorted(code.code for code in result.codes))
