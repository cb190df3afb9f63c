"""The sources that a paper should cite for a fit."""

from poe.fitting.fit import Fit
from poe.study.methods import method_of

_SOURCES = {
    "Agarwal et al., 2007": (
        "Agarwal, S., Wills, J., Cayton, L., Lanckriet, G., Kriegman, D. and Belongie, S. (2007). "
        "Generalized non-metric multidimensional scaling. AISTATS."
    ),
    "Carroll and Chang, 1970": (
        "Carroll, J. D. and Chang, J.-J. (1970). Analysis of individual differences in "
        'multidimensional scaling via an N-way generalization of "Eckart-Young" decomposition. '
        "Psychometrika, 35."
    ),
    "Haghiri et al., 2019": (
        "Haghiri, S., Vankadara, L. C. and von Luxburg, U. (2019). Large scale representation "
        "learning from triplet comparisons. arXiv:1912.01666v1."
    ),
    "Hebart et al., 2020": (
        "Hebart, M. N., Zheng, C. Y., Pereira, F. and Baker, C. I. (2020). Revealing the "
        "multidimensional mental representations of natural objects underlying human similarity "
        "judgements. Nature Human Behaviour, 4."
    ),
    "Maloney and Yang, 2003": (
        "Maloney, L. T. and Yang, J. N. (2003). Maximum likelihood difference scaling. Journal of "
        "Vision, 3."
    ),
    "McFee and Lanckriet, 2009": (
        "McFee, B. and Lanckriet, G. (2009). Partial order embedding with multiple kernels. ICML."
    ),
    "McFee and Lanckriet, 2011": (
        "McFee, B. and Lanckriet, G. (2011). Learning multi-modal similarity. Journal of Machine "
        "Learning Research, 12."
    ),
    "Tamuz et al., 2011": (
        "Tamuz, O., Liu, C., Belongie, S., Shamir, O. and Kalai, A. T. (2011). Adaptively "
        "learning the crowd kernel. ICML."
    ),
    "Terada and von Luxburg, 2014": (
        "Terada, Y. and von Luxburg, U. (2014). Local ordinal embedding. ICML."
    ),
    "van der Maaten and Weinberger, 2012": (
        "van der Maaten, L. and Weinberger, K. (2012). Stochastic triplet embedding. IEEE "
        "International Workshop on Machine Learning for Signal Processing."
    ),
}
_OF_LOSSES = {
    "logistic": "van der Maaten and Weinberger, 2012",  # It extends their STE.
    "ste": "van der Maaten and Weinberger, 2012",
    "tste": "van der Maaten and Weinberger, 2012",
    "soe": "Terada and von Luxburg, 2014",
    "ckl": "Tamuz et al., 2011",
    "gnmds": "Agarwal et al., 2007",
}
OF_RATERS_WEIGHTS = "Carroll and Chang, 1970"


def of_method(fit: Fit) -> str | None:
    """The work that the method follows. A loss that is not listed here cites none."""
    method = method_of(fit)
    if method.is_direct:
        return _OF_LOSSES.get(fit.settings.loss)
    if fit.used_settings.get("objective") == "variance":
        return "McFee and Lanckriet, 2009"
    return method.source


def listed(paragraph: str) -> list[str]:
    """In full, those that a paragraph cites."""
    return [source for citation, source in _SOURCES.items() if citation in paragraph]
