"""Who spoke when, from pyannote's segmentation model or from a channel each."""
