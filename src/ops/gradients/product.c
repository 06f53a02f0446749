/*
 * product.c
 *	  Gradients of matrix products.
 */
#include "postgres.h"

#include "ops/gradients/notation.h"

static TgValue *
emit_gemm(const TgGradient *gradient, TgValue *a, bool transpose_a, TgValue *b, bool transpose_b)
{
	List *attrs = list_make3(tg_attr_int("transA", transpose_a), tg_attr_int("transB", transpose_b),
							 tg_attr_float("alpha", tg_node_float(gradient->node, "alpha", 1)));

	return tg_emit_with(gradient->builder, "Gemm", attrs, a, b);
}

void
tg_gradient_gemm(TgGradient *gradient)
{
	bool a_transposed = tg_node_int(gradient->node, "transA", 0) != 0;
	bool b_transposed = tg_node_int(gradient->node, "transB", 0) != 0;
	float beta = tg_node_float(gradient->node, "beta", 1);

	SET_DX(0, a_transposed ? emit_gemm(gradient, X(1), b_transposed, DY, true)
						   : emit_gemm(gradient, DY, false, X(1), !b_transposed));
	SET_DX(1, b_transposed ? emit_gemm(gradient, DY, true, X(0), a_transposed)
						   : emit_gemm(gradient, X(0), !a_transposed, DY, false));
	SET_DX(2, beta == 1 ? DY : MUL(DY, NUMBER(beta)));
}

static TgValue *
emit_swap(const TgGradient *gradient, TgValue *matrices)
{
	int rank = TYPE_OF(matrices)->rank;
	int64 order[TG_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};

	order[rank - 1] = rank - 2;
	order[rank - 2] = rank - 1;
	return tg_emit_with(gradient->builder, "Transpose",
						list_make1(tg_attr_ints("perm", rank, order)), matrices);
}

static TgValue *
as_matrix(const TgGradient *gradient, TgValue *matrices)
{
	return OP_WITH("Flatten", "axis", -1, matrices);
}

void
tg_gradient_matmul(TgGradient *gradient)
{
	bool b_is_vector = TYPE_OF(X(1))->rank == 1;
	TgValue *a = X(0);
	TgValue *b = X(1);
	TgValue *dy = DY;
	TgValue *db;

	if (b_is_vector)
	{
		b = OP("Unsqueeze", b, INTS(-1));
		dy = OP("Unsqueeze", dy, INTS(-1));
	}
	if (TYPE_OF(a)->rank == 1)
	{
		a = OP("Unsqueeze", a, INTS(0));
		dy = OP("Unsqueeze", dy, INTS(-2));
	}
	SET_DX(0, OP("MatMul", dy, emit_swap(gradient, b)));
	if (!gradient->wanted[1])
		return;

	/* For weights that all of a batch shares, one tall product does the summing too. */
	if (TYPE_OF(b)->rank == 2)
		db = emit_gemm(gradient, as_matrix(gradient, a), true, as_matrix(gradient, dy), false);
	else
		db = OP("MatMul", emit_swap(gradient, a), dy);
	SET_DX(1, b_is_vector ? OP("Squeeze", db, INTS(-1)) : db);
}
