"""How effects are shared among studies: the model of Urbut et al. (2019), with learnt noise."""
