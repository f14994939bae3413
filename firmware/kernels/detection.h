/* SSD's post-processing: sort boxes by score, and suppress those that overlap a better one.
 *
 * Candidates wait in a heap, and a box is decoded only when its turn comes. Of equal scores, the
 * lower class goes first, and then the lower box. Slots that no detection fills are zero. */
#ifndef MICRORPC_KERNELS_DETECTION_H
#define MICRORPC_KERNELS_DETECTION_H

#include "exponential.h"

enum {
    MRPC_HOLDS_FLOAT,
    MRPC_HOLDS_INT8,
    MRPC_HOLDS_UINT8
};

/* An input, as rows of `columns`. */
typedef struct {
    int32_t holds, columns;
    float scale;
    int32_t zero_point;
} mrpc_matrix;

typedef struct {
    mrpc_matrix encodings, scores, anchors;
    int32_t boxes, classes; /* scores may have one more column, the background's, at the front */
    bool by_class;          /* suppress within each class, and not by each box's best score */
    int32_t most_detections, most_kept, classes_each, slots;
    float least_score, most_overlap;
    float y_scale, x_scale, h_scale, w_scale;
} mrpc_detection_layer;

typedef struct {
    float y_min, x_min, y_max, x_max;
} mrpc_box;

typedef struct {
    float score;
    int32_t box;
} mrpc_candidate;

typedef struct {
    mrpc_box corners;
    mrpc_candidate candidate;
} mrpc_survivor;

typedef struct {
    const mrpc_detection_layer *layer;
    const void *encodings, *scores, *anchors;
    mrpc_candidate *heap;
    int32_t waiting;
    mrpc_survivor *kept;
} mrpc_detector;

MRPC_KERNEL float mrpc_element(const mrpc_matrix *matrix, const void *data, int32_t row,
                               int32_t column)
{
    int32_t at = row * matrix->columns + column;
    if (matrix->holds == MRPC_HOLDS_FLOAT) {
        return ((const float *)data)[at];
    }
    int32_t value =
        matrix->holds == MRPC_HOLDS_INT8 ? ((const int8_t *)data)[at] : ((const uint8_t *)data)[at];
    return matrix->scale * (float)(value - matrix->zero_point);
}

MRPC_INLINE float mrpc_score(const mrpc_detector *self, int32_t box, int32_t label)
{
    const mrpc_matrix *scores = &self->layer->scores;
    return mrpc_element(scores, self->scores, box, scores->columns - self->layer->classes + label);
}

MRPC_KERNEL mrpc_box mrpc_decode_box(const mrpc_detector *self, int32_t box)
{
    const mrpc_detection_layer *layer = self->layer;
    float code[4], anchor[4]; /* y, x, height, width */
    for (int32_t i = 0; i < 4; i++) {
        code[i] = mrpc_element(&layer->encodings, self->encodings, box, i);
        anchor[i] = mrpc_element(&layer->anchors, self->anchors, box, i);
    }
    float y = code[0] / layer->y_scale * anchor[2] + anchor[0];
    float x = code[1] / layer->x_scale * anchor[3] + anchor[1];
    float half_height = 0.5f * mrpc_exp(code[2] / layer->h_scale) * anchor[2];
    float half_width = 0.5f * mrpc_exp(code[3] / layer->w_scale) * anchor[3];
    return (mrpc_box){y - half_height, x - half_width, y + half_height, x + half_width};
}

MRPC_INLINE float mrpc_shared_length(float a_min, float a_max, float b_min, float b_max)
{
    float length = (a_max < b_max ? a_max : b_max) - (a_min > b_min ? a_min : b_min);
    return length > 0 ? length : 0;
}

/* Intersection over union. */
MRPC_INLINE float mrpc_overlap(const mrpc_box *a, const mrpc_box *b)
{
    float a_area = (a->y_max - a->y_min) * (a->x_max - a->x_min);
    float b_area = (b->y_max - b->y_min) * (b->x_max - b->x_min);
    float shared = mrpc_shared_length(a->y_min, a->y_max, b->y_min, b->y_max) *
                   mrpc_shared_length(a->x_min, a->x_max, b->x_min, b->x_max);
    return a_area > 0 && b_area > 0 ? shared / (a_area + b_area - shared) : 0;
}

MRPC_INLINE bool mrpc_goes_before(mrpc_candidate a, mrpc_candidate b)
{
    return a.score > b.score || (a.score == b.score && a.box < b.box);
}

MRPC_KERNEL void mrpc_sift_down(mrpc_candidate *heap, int32_t size, int32_t at)
{
    mrpc_candidate sinking = heap[at];
    for (int32_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && mrpc_goes_before(heap[child + 1], heap[child]);
        if (!mrpc_goes_before(heap[child], sinking)) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

MRPC_INLINE void mrpc_nominate(mrpc_detector *self, int32_t box, float score)
{
    if (score >= self->layer->least_score) {
        self->heap[self->waiting++] = (mrpc_candidate){score, box};
    }
}

/* Empty the heap into `kept`, best first. Returns how many survive. */
MRPC_KERNEL int32_t mrpc_suppress(mrpc_detector *self)
{
    int32_t size = self->waiting, count = 0;
    self->waiting = 0;
    for (int32_t at = size / 2; at-- > 0;) {
        mrpc_sift_down(self->heap, size, at);
    }
    while (size > 0 && count < self->layer->most_kept) {
        mrpc_survivor next = {mrpc_decode_box(self, self->heap[0].box), self->heap[0]};
        self->heap[0] = self->heap[--size];
        mrpc_sift_down(self->heap, size, 0);
        bool covered = false;
        for (int32_t i = 0; i < count && !covered; i++) {
            covered =
                mrpc_overlap(&self->kept[i].corners, &next.corners) > self->layer->most_overlap;
        }
        if (!covered) {
            self->kept[count++] = next;
        }
    }
    return count;
}

/* Sorted slots in the three outputs. */
typedef struct {
    float *boxes, *labels, *scores;
} mrpc_results;

/* Put a detection among `used` slots, behind those that score as well, if it makes the first
 * `most`. Returns how many are used then. */
MRPC_KERNEL int32_t mrpc_insert(mrpc_results to, int32_t used, int32_t most,
                                const mrpc_box *corners, int32_t label, float score)
{
    int32_t at = used;
    for (; at > 0 && to.scores[at - 1] < score; at--) {
        if (at < most) {
            memcpy(to.boxes + 4 * at, to.boxes + 4 * (at - 1), sizeof *corners);
            to.labels[at] = to.labels[at - 1];
            to.scores[at] = to.scores[at - 1];
        }
    }
    if (at < most) {
        memcpy(to.boxes + 4 * at, corners, sizeof *corners);
        to.labels[at] = (float)label;
        to.scores[at] = score;
    }
    return used + (used < most);
}

MRPC_INLINE int32_t mrpc_detect_by_class(mrpc_detector *self, mrpc_results results)
{
    int32_t used = 0;
    for (int32_t label = 0; label < self->layer->classes; label++) {
        for (int32_t box = 0; box < self->layer->boxes; box++) {
            mrpc_nominate(self, box, mrpc_score(self, box, label));
        }
        int32_t count = mrpc_suppress(self);
        for (const mrpc_survivor *kept = self->kept; kept != self->kept + count; kept++) {
            used = mrpc_insert(results, used, self->layer->most_detections, &kept->corners, label,
                               kept->candidate.score);
        }
    }
    return used;
}

MRPC_INLINE int32_t mrpc_detect_by_best_score(mrpc_detector *self, mrpc_results results)
{
    const mrpc_detection_layer *layer = self->layer;
    for (int32_t box = 0; box < layer->boxes; box++) {
        float best = mrpc_score(self, box, 0);
        for (int32_t label = 1; label < layer->classes; label++) {
            float score = mrpc_score(self, box, label);
            best = score > best ? score : best;
        }
        mrpc_nominate(self, box, best);
    }
    int32_t count = mrpc_suppress(self);
    for (int32_t i = 0; i < count; i++) {
        const mrpc_survivor *kept = &self->kept[i];
        int32_t first = i * layer->classes_each, used = 0;
        mrpc_results own = {results.boxes + 4 * first, results.labels + first,
                            results.scores + first};
        for (int32_t label = 0; label < layer->classes; label++) {
            used = mrpc_insert(own, used, layer->classes_each, &kept->corners, label,
                               mrpc_score(self, kept->candidate.box, label));
        }
    }
    return count;
}

/* `scratch` has 8 bytes for each box, and 24 for each of `most_kept`. */
MRPC_KERNEL void mrpc_detection(const mrpc_detection_layer *layer, const void *encodings,
                                const void *class_scores, const void *anchors, float *boxes,
                                float *labels, float *scores, float *count, void *scratch)
{
    mrpc_candidate *heap = (mrpc_candidate *)scratch;
    mrpc_survivor *kept = (mrpc_survivor *)(void *)(heap + layer->boxes);
    mrpc_detector self = {layer, encodings, class_scores, anchors, heap, 0, kept};
    mrpc_results results = {boxes, labels, scores};
    memset(boxes, 0, (size_t)layer->slots * sizeof(mrpc_box));
    memset(labels, 0, (size_t)layer->slots * sizeof *labels);
    memset(scores, 0, (size_t)layer->slots * sizeof *scores);
    *count = (float)(layer->by_class ? mrpc_detect_by_class(&self, results)
                                     : mrpc_detect_by_best_score(&self, results));
}

#endif
