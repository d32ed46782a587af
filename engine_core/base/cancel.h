/* Holds off the calling thread's cancellation, while it has keys, locks or other threads in hand.
 */
#ifndef CLAES_CANCEL_H
#define CLAES_CANCEL_H

#include <pthread.h>

/* Gives the state for claes_cancel_resume. */
static inline int claes_cancel_hold(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void claes_cancel_resume(int state)
{
    pthread_setcancelstate(state, NULL);
}

#endif
