"""What the report says of `tl.rbm`."""

from dataclasses import replace

from ..de.report import DE

RBM = replace(
    DE,
    title="Each study by itself, tested by resampling",
    function="tl.rbm",
    method="""
        Moderated t statistics were tested against resamples of each study's samples {{ cite("li") }}, and p-values were
        adjusted within each study {{ cite("bh") }}.
        {%- if "sam" in retests %} Some studies were tested by SAM instead {{ cite("sam") }}.{% endif %}""",
)
