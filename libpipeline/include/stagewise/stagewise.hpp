#pragma once

// The one header that a program needs: it includes all the others.

#include <stagewise/backend.hpp>
#include <stagewise/builder.hpp>
#include <stagewise/error.hpp>
#include <stagewise/generation.hpp>
#include <stagewise/library.hpp>
#include <stagewise/pipeline.hpp>
#include <stagewise/plan_info.hpp>
#include <stagewise/precision.hpp>
#include <stagewise/report.hpp>
#include <stagewise/tensor.hpp>
