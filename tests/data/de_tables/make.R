# Result tables of limma and edgeR on simulated counts. Columns named true.* hold what the fit knew and the
# table leaves out. Run from this folder: Rscript make.R
suppressMessages(library(edgeR))
set.seed(1)
n <- 80
group <- factor(rep(c("a", "b", "c"), each = 4))
design <- model.matrix(~group)
mu <- 2^(runif(n, 4, 10) + outer(rnorm(n, 0, 0.8), group == "b") + outer(rnorm(n, 0, 0.8), group == "c"))
counts <- matrix(rnbinom(length(mu), mu = mu, size = rchisq(n, 4) * 4), n, dimnames = list(paste0("g", 1:n), NULL))
y <- estimateDisp(DGEList(counts, group = group), design)
save <- function(table, name, ...) write.csv(signif(cbind(table, ...), 10), paste0(name, ".csv"))
tags <- function(test) topTags(test, n = Inf, sort.by = "none")$table

logs <- cpm(y, log = TRUE)
logs[1:20, 1] <- NA
logs[1:5, 5] <- NA
fit <- eBayes(lmFit(logs, design))
save(topTable(fit, 2, Inf, sort.by = "none"), "limma", true.se = fit$stdev.unscaled[, 2] * sqrt(fit$s2.post), true.df = fit$df.total)
save(topTable(fit, 2:3, Inf, sort.by = "none"), "limma_f")
save(topTreat(treat(fit, lfc = 0.5), 2, number = Inf, sort.by = "none"), "limma_treat")

ql <- glmQLFTest(glmQLFit(y, design), 2, poisson.bound = FALSE)
save(tags(ql), "edger_ql", true.df = ql$df.total)
glm <- glmFit(y, design)
weights <- glm$fitted.values / (1 + glm$dispersion * glm$fitted.values)
wald <- apply(weights, 1, function(w) sqrt(solve(crossprod(design, w * design))[2, 2])) / log(2)
save(tags(glmLRT(glm, 2)), "edger_lrt", true.se = wald)
save(tags(exactTest(y, c("a", "b"))), "edger_exact", true.se = wald)
save(tags(glmTreat(glm, 2, lfc = 0.5)), "edger_treat")
