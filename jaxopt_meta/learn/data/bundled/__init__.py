"""The tables that come with the package. NOTICE says where they are from."""

from pathlib import Path

CREDITS = {
    "wdbc": "Breast Cancer Wisconsin (Diagnostic): W. H. Wolberg, O. L. Mangasarian and W. N. Street; UCI data set 17.",
    "wbc": "Breast Cancer Wisconsin (Original): W. H. Wolberg, University of Wisconsin Hospitals, and "
    "O. L. Mangasarian; UCI data set 15.",
    "ljubljana": "Breast Cancer: M. Zwitter and M. Soklic, Institute of Oncology, University Medical Centre, "
    "Ljubljana; UCI data set 14.",
    "srbct": "Small round blue cell tumours: J. Khan et al., Nature Medicine, 2001.",
}


def bundled_path(name: str) -> Path:
    return next(Path(__file__).parent.glob(f"{name}.*.xz"))
