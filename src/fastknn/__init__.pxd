# Lets Cython find `capi` in this package.
