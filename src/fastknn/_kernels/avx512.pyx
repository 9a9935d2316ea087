include "engine/engine.pxi"
