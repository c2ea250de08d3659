"""Code for a NIC that has only an NF's busiest paths, and does once what a flow's packets share.

`straightening` turns one path into values with no control flow, `binding_times` finds those that
are the same for a whole flow, and `residual` says what is then left for each packet.
"""
