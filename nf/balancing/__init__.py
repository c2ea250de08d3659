"""What `lb` and `natlb` share, with the controller that checks their backends."""

from nf.balancing.balancing import LoadBalancer

__all__ = ["LoadBalancer"]
