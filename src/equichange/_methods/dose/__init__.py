"""Dose series: EC50s, benchmark doses and points of departure."""

from ..._runner.declaration import Method

POINT_OF_DEPARTURE = Method("point_of_departure", __name__, "builds on a result", report_order=100)
BENCHMARK_DOSE = Method("benchmark_dose", __name__, "makes studies", report_order=110)
DOSE_RESPONSE = Method("dose_response", __name__, "makes studies", report_order=120)
METHODS = [DOSE_RESPONSE, BENCHMARK_DOSE, POINT_OF_DEPARTURE]
