/* An example kernel file: each ROWS x COLUMNS tile of D is summed in local variables. */

static inline long index_a(long row, long depth, long lda) {
    return TRANS_A ? row * lda + depth : depth * lda + row;
}

static inline long index_b(long depth, long column, long ldb) {
    return TRANS_B ? depth * ldb + column : column * ldb + depth;
}

void gemm(const TYPE_A *a, const TYPE_B *b, const TYPE_C *c, TYPE_D *d,
          TYPE_COMPUTE alpha, TYPE_COMPUTE beta, long m, long n, long k,
          long lda, long ldb, long ldc, long ldd,
          long batch, long stride_a, long stride_b, long stride_c, long stride_d) {
    for (; batch > 0; batch--, a += stride_a, b += stride_b, c += stride_c, d += stride_d)
        for (long left = 0; left < n; left += COLUMNS)
            for (long top = 0; top < m; top += ROWS) {
                long rows = m - top < ROWS ? m - top : ROWS;
                long columns = n - left < COLUMNS ? n - left : COLUMNS;
                TYPE_COMPUTE sums[COLUMNS][ROWS] = {{0}};
                for (long depth = 0; depth < k; depth++)
                    for (long j = 0; j < columns; j++) {
                        TYPE_COMPUTE factor = KS_LOAD_B(b[index_b(depth, left + j, ldb)]);
                        for (long i = 0; i < rows; i++)
                            sums[j][i] += factor * KS_LOAD_A(a[index_a(top + i, depth, lda)]);
                    }
                for (long j = 0; j < columns; j++)
                    for (long i = 0; i < rows; i++) {
                        TYPE_COMPUTE value = alpha * sums[j][i];
                        /* With beta 0, C may hold NaN and must not be read. */
                        if (beta != 0) value += beta * KS_LOAD_C(c[(left + j) * ldc + top + i]);
                        d[(left + j) * ldd + top + i] = KS_STORE_D(value);
                    }
            }
}
