/* The double of the HIP runtime: streams, graphs, events, and the two ways in which faults end. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "hip_state.h"

typedef struct Work { struct Work *next; void (*run)(void *); size_t size; char data[]; } Work;
typedef struct { Work *first, *last; } List;
struct ihipGraph { List work; };
struct hipGraphExec { List work; };
struct ihipStream_t { hipGraph_t capture; bool spoilt; };
struct ihipEvent_t { double at_us; bool done; };

static List queue;
static double clock_us;
static sigjmp_buf after_fault;
int double_physical_device(void);

static void append(List *list, void (*run)(void *), const void *data, size_t size) {
    Work *work = malloc(sizeof *work + size);
    *work = (Work){NULL, run, size};
    memcpy(work->data, data, size);
    *(list->first ? &list->last->next : &list->first) = work;
    list->last = work;
}

static void append_all(List *to, const List *from) {
    for (Work *work = from->first; work; work = work->next)
        append(to, work->run, work->data, work->size);
}

static void clear(List *list) {
    for (Work *next; list->first; list->first = next) next = list->first->next, free(list->first);
}

void double_spend_us(double time) { clock_us += time; }
bool double_is_capturing(hipStream_t stream) { return stream && stream->capture; }

hipError_t double_enqueue(hipStream_t stream, void (*run)(void *), const void *data, size_t size) {
    ENTER();
    /* As in ROCm 6.3, even after the capture has ended. */
    REQUIRE(!stream || !stream->spoilt, hipErrorStreamCaptureInvalidated);
    append(double_is_capturing(stream) ? &stream->capture->work : &queue, run, data, size);
    return hipSuccess;
}

/* ROCr prints and aborts. Newer runtimes can return an error from every later call instead. */
static void end_with(hipError_t error, const char *report, void *address) {
    if (double_has("sticky")) {
        sticky_error = error;
        siglongjmp(after_fault, 1);
    }
    dprintf(2, report, address);
    dprintf(2, "GPU core dump failed\n");
    abort();
}

static void on_page_fault(int signal, siginfo_t *info, void *context) {
    end_with(hipErrorIllegalAddress,
             "Memory access fault by GPU node-2 (Agent handle: 0x1) on address %p. Reason: "
             "Page not present or supervisor privilege.\n", info->si_addr);
}

void double_trap(void) {
    end_with(hipErrorLaunchFailure, "Queue %p aborting with error : HSA_STATUS_ERROR_EXCEPTION\n",
             &queue);
}

/* To DOUBLE_LOG, so that a test can see who used which device and when. */
static void log_use(void) {
    static int file;
    if (!getenv("DOUBLE_LOG")) return;
    if (!file) file = open(getenv("DOUBLE_LOG"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    dprintf(file, "%d %d %ld.%09ld\n", double_physical_device(), getppid(), now.tv_sec, now.tv_nsec);
}

void run_queued_work(void) {
    if (!queue.first) return;
    log_use();
    struct sigaction ours = {.sa_sigaction = on_page_fault, .sa_flags = SA_SIGINFO}, theirs;
    sigaction(SIGSEGV, &ours, &theirs);
    if (!sigsetjmp(after_fault, 1))
        for (Work *work = queue.first; work; work = work->next) work->run(work->data);
    sigaction(SIGSEGV, &theirs, NULL);
    clear(&queue);
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
    ENTER();
    REQUIRE(flags <= hipStreamNonBlocking, hipErrorInvalidValue);
    *stream = calloc(1, sizeof **stream);
    return hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
    if (double_is_capturing(stream)) stream->spoilt = true;
    REQUIRE(!double_is_capturing(stream), hipErrorStreamCaptureUnsupported);
    run_queued_work();
    return sticky_error;
}

hipError_t hipDeviceSynchronize(void) { return hipStreamSynchronize(NULL); }

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
    ENTER();
    REQUIRE(stream && mode <= hipStreamCaptureModeRelaxed, hipErrorInvalidValue);
    /* HIP refuses only a capture that is under way, and a new one clears an invalidated state. */
    REQUIRE(!stream->capture && !(stream->spoilt && double_has("lost_streams")), hipErrorIllegalState);
    *stream = (struct ihipStream_t){calloc(1, sizeof *stream->capture), false};
    return hipSuccess;
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph) {
    REQUIRE(double_is_capturing(stream), hipErrorIllegalState);
    *graph = stream->spoilt ? NULL : stream->capture;
    stream->capture = NULL;
    REQUIRE(*graph, hipErrorStreamCaptureInvalidated);
    return hipSuccess;
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *executable, hipGraph_t graph,
                                        unsigned long long flags) {
    REQUIRE(graph && !flags, hipErrorInvalidValue);
    *executable = calloc(1, sizeof **executable);
    append_all(&(*executable)->work, &graph->work);
    return hipSuccess;
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
    clear(&graph->work), free(graph);
    return hipSuccess;
}

hipError_t hipGraphExecDestroy(hipGraphExec_t executable) {
    clear(&executable->work), free(executable);
    return hipSuccess;
}

hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) {
    ENTER();
    append_all(&queue, &executable->work);
    return hipSuccess;
}

hipError_t hipEventCreate(hipEvent_t *event) {
    *event = calloc(1, sizeof **event);
    return hipSuccess;
}

static void stamp(void *event) { **(hipEvent_t *)event = (struct ihipEvent_t){clock_us, true}; }

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    event->done = false;
    return double_enqueue(stream, stamp, &event, sizeof event);
}

hipError_t hipEventQuery(hipEvent_t event) {
    REQUIRE(event->done, hipErrorNotReady);
    return hipSuccess;
}

hipError_t hipEventSynchronize(hipEvent_t event) { return hipStreamSynchronize(NULL); }

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t stop) {
    REQUIRE(start->done && stop->done, hipErrorInvalidHandle);
    *milliseconds = (stop->at_us - start->at_us) / 1000;
    return hipSuccess;
}
