/* How the core reports failure: a code for programs and a line for people. */
#ifndef CLAES_STATUS_H
#define CLAES_STATUS_H

#define CLAES_CHECKED __attribute__((warn_unused_result))

enum claes_status {
    CLAES_OK,
    CLAES_E_SETTING,   /* A setting has a value that is not allowed. */
    CLAES_E_MEMORY,    /* A host allocation failed. */
    CLAES_E_NO_DEVICE, /* No OpenCL device matches, or this process may not use one. */
    CLAES_E_DEVICE,    /* The device failed, timed out or computed wrongly. */
    CLAES_E_SHORTAGE,  /* The device has no room for a buffer or a pin just now. */
    CLAES_E_SELF_TEST, /* The host routine missed a known answer. */
    CLAES_E_CLIENT,    /* A client's callback failed, or its memory will not do. */
    CLAES_E_DATA,      /* Sealed data are not authentic, or too long. */
};

struct claes_error {
    enum claes_status status;
    char text[512]; /* One line without control characters. Never holds a key or data. */
};

/* Fills `err` and returns `status`. */
CLAES_CHECKED __attribute__((format(printf, 3, 4))) enum claes_status
claes_fail(struct claes_error *err, enum claes_status status, const char *format, ...);

/* Turns control characters into spaces, so that a driver's or user's text stays on its line. */
void claes_make_printable(char *text);

#endif
