"""What the report says of `tl.rbm`."""

from dataclasses import replace

from ..de.report import DE

RBM = replace(
    DE,
    overview=None,
    title="Each study by itself, tested by resampling",
    method="""
        Moderated t statistics were tested against resamples of each study's samples {{ cite("li") }}, and p-values were
        adjusted within each study {{ cite("bh") }}.
        {%- if "sam" in retests %} Some studies were tested by SAM instead {{ cite("sam") }}.{% endif %}""",
)
