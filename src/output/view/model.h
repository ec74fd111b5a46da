/* What the viewer needs before it can draw: the `Model` of viewer/model.js. */
#pragma once

#include "output/view/timeline.h"

/* While the timeline loads, the model has the rows met so far and no figures. */
json_t *model_json(const struct timeline *timeline, struct names *names);
