/* claes.__version__. */
__attribute__((visibility("default"))) const char *const claes_version = CLAES_VERSION;
