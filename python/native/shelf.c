#include "python/native/shelf.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* After so long, Python takes over the wait, as it can be cancelled. */
enum { PATIENCE_NS = 50000000, SECOND_NS = 1000000000 };

struct claes_shelf {
    pthread_mutex_t lock;
    pthread_cond_t settled, unread;
    struct claes_block *first;
    pid_t owner;
};

struct claes_shelf *claes_shelf_new(void)
{
    struct claes_shelf *shelf = calloc(1, sizeof *shelf);
    if (shelf == NULL)
        return NULL;
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_mutex_init(&shelf->lock, NULL);
    pthread_cond_init(&shelf->settled, &steady);
    pthread_cond_init(&shelf->unread, NULL);
    pthread_condattr_destroy(&steady);
    shelf->owner = getpid();
    return shelf;
}

void claes_shelf_free(struct claes_shelf *shelf)
{
    if (shelf == NULL || shelf->owner != getpid())
        return;
    pthread_cond_destroy(&shelf->unread);
    pthread_cond_destroy(&shelf->settled);
    pthread_mutex_destroy(&shelf->lock);
    free(shelf);
}

static bool enter(struct claes_shelf *shelf)
{
    return shelf->owner == getpid() && pthread_mutex_lock(&shelf->lock) == 0;
}

void claes_shelf_add(struct claes_shelf *shelf, struct claes_block *block)
{
    if (!enter(shelf))
        return;
    block->next = shelf->first;
    shelf->first = block;
    pthread_mutex_unlock(&shelf->lock);
}

void claes_shelf_fill(struct claes_shelf *shelf, struct claes_block *block, const uint8_t *data)
{
    if (!enter(shelf))
        return;
    block->data = data;
    bool awaited = block->touched;
    pthread_mutex_unlock(&shelf->lock);
    if (awaited)
        pthread_cond_broadcast(&shelf->settled);
}

void claes_shelf_remove(struct claes_shelf *shelf, struct claes_block *block)
{
    if (!enter(shelf))
        return;
    struct claes_block **link = &shelf->first;
    while (*link != NULL && *link != block)
        link = &(*link)->next;
    if (*link != NULL)
        *link = block->next;
    if (block->touched && block->data == NULL)
        pthread_cond_broadcast(&shelf->settled);
    while (block->readers > 0)
        pthread_cond_wait(&shelf->unread, &shelf->lock);
    pthread_mutex_unlock(&shelf->lock);
}

/* Where two plans overlap, only Python knows which of them a request should move. */
static struct claes_block *only_block_at(const struct claes_shelf *shelf, uint64_t offset)
{
    struct claes_block *found = NULL;
    for (struct claes_block *block = shelf->first; block != NULL; block = block->next) {
        if (block->start > offset || offset >= block->end)
            continue;
        if (found != NULL)
            return NULL;
        found = block;
    }
    return found;
}

static struct claes_block *await_block(struct claes_shelf *shelf, uint64_t offset)
{
    struct timespec limit;
    clock_gettime(CLOCK_MONOTONIC, &limit);
    limit.tv_sec += (limit.tv_nsec + PATIENCE_NS) / SECOND_NS;
    limit.tv_nsec = (limit.tv_nsec + PATIENCE_NS) % SECOND_NS;
    do {
        struct claes_block *block = only_block_at(shelf, offset);
        if (block == NULL)
            return NULL;
        if (!block->touched) {
            block->touched = true;
            return NULL;
        }
        if (block->data != NULL)
            return block;
    } while (pthread_cond_timedwait(&shelf->settled, &shelf->lock, &limit) == 0);
    return NULL;
}

bool claes_shelf_give(struct claes_shelf *shelf, struct claes_input_request *request)
{
    if (!enter(shelf))
        return false;
    struct claes_block *block = await_block(shelf, request->offset);
    if (block != NULL) {
        block->readers++;
        pthread_mutex_unlock(&shelf->lock);
        claes_input_give(request, block->data + (request->offset - block->start),
                         (size_t)(block->end - request->offset));
        pthread_mutex_lock(&shelf->lock);
        if (--block->readers == 0)
            pthread_cond_broadcast(&shelf->unread);
    }
    pthread_mutex_unlock(&shelf->lock);
    return block != NULL;
}
