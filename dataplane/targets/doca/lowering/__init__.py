"""From an NF's IR to resolvers: functions that work out a flow's rule from the NF's state.

A resolver is the NF, less all that differs between the packets of one flow. Where the NF would
depend on such a thing, or would change state, the resolver refuses, and the flow stays on soft.
"""
