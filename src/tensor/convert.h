/*
 * convert.h
 *	  SQL's casts: between element types, and between tensors and arrays.
 *
 * Unlike the op Cast, which wraps and truncates as ONNX says, these refuse a number that the other
 * type cannot hold. Results are allocated in the current context, and may borrow their elements.
 */
#ifndef TG_TENSOR_CONVERT_H
#define TG_TENSOR_CONVERT_H

#include "utils/array.h"

#include "tensor/tensor.h"

#define TG_DTYPES_HINT                                                                             \
	"The element types are float32, float64, int8 to int64, uint8 to uint64, bool and string."

/* Raises an error if there is none of this name. */
extern TgDtype tg_dtype_parse(const char *name);

/* Sets an element of an integer or bool tensor. False if the number does not fit. */
extern bool tg_tensor_set_integer(TgTensor *tensor, int64 index, bool negative, uint64 magnitude);

extern TgTensor tg_tensor_convert(const TgTensor *tensor, TgDtype dtype);

/* With TG_UNTYPED the element type follows the array's. NULL is NaN, and refused but for floats. */
extern TgTensor tg_tensor_from_array(ArrayType *array, TgDtype dtype);
extern ArrayType *tg_tensor_to_array(const TgTensor *tensor, Oid element_type);

#endif /* TG_TENSOR_CONVERT_H */
