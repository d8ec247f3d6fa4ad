"""One colour for each variant, the same in every plot and page."""

# Grey for the control, then the colour-blind-safe sets of Okabe and Ito and of Paul Tol. The
# stylesheet has the same values, and lighter ones for dark mode.
PALETTE = (
    "#6b7280",
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#332288",
    "#882255",
    "#999933",
    "#44aa99",
    "#aa4499",
    "#117733",
)


def get_palette_index(variant: int) -> int:
    """Return the index in `PALETTE` of a variant's colour. Treatments cycle through theirs."""
    return 1 + (variant - 1) % (len(PALETTE) - 1) if variant else 0
