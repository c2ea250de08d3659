"""Labs: small networks of namespaces with no way out, and an NF in the middle."""
