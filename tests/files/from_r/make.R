# Writes the files beside it, which the tests read. Run it in this folder: Rscript make.R
suppressMessages({library(Biobase); library(Matrix); library(SummarizedExperiment)})
counts <- matrix(c(1:11, NA), 4, 3, dimnames = list(c("TP53", "MYC", "ACTB", "Größe"), c("a", "b", "c")))
about <- data.frame(kind = factor(c("sick", "well", "sick")), age = c(31.5, NA, 60), row.names = colnames(counts))
saveRDS(counts, "matrix.rds")
saveRDS(unname(t(counts)), "bare.rds")
saveRDS(data.frame(t(counts), kind = about$kind, day = as.Date("2024-01-01") + 0:2), "frame.rds")
saveRDS(ExpressionSet(counts, AnnotatedDataFrame(about)), "expression_set.rds")
saveRDS(SummarizedExperiment(list(counts = counts, doubled = 2 * counts), colData = about), "experiment.rds")
saveRDS(as(counts, "CsparseMatrix"), "sparse.rds")
saveRDS(list(counts = counts, samples = data.frame(group = about$kind, row.names = colnames(counts))), "list.rds")
X <- t(counts); y <- about$kind; helper <- function(x) x
save(X, y, helper, file = "workspace.RData")
saveRDS(lm(age ~ 1, about), "model.rds")
