# Times glmnet: Rscript glmnet.R FOLDER MODEL TOL. It speaks as worker.py does.
suppressMessages({library(Matrix); library(glmnet)})
args <- commandArgs(trailingOnly = TRUE)
read <- function(name) {
  file <- file.path(args[1], name)
  if (file.exists(file)) readBin(file, "double", file.size(file) / 8)
}
resident <- function(field) {
  as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE))) * 1024 / 1e6
}
say <- function(x) { cat(x, "\n", sep = ""); flush(stdout()) }

shape <- read("shape"); lams <- read("lams"); folds <- read("folds")
X <- if (is.null(read("indptr"))) matrix(read("X"), shape[1]) else
  sparseMatrix(i = read("indices"), p = read("indptr"), x = read("X"), dims = shape, index1 = FALSE)
y <- drop(matrix(read("y"), shape[1]))
family <- sub("multitask", "mgaussian", args[2])
if (family == "cox") y <- survival::Surv(y[, 1] + 1, y[, 2])  # it refuses a time of zero
glmnet.control(fdev = 0, devmax = 1, thresh = as.numeric(args[3]), maxit = 1e8)
call <- function() {
  if (is.null(folds)) glmnet(X, y, family, lambda = lams, standardize = FALSE, cox.ties = "efron") else
    cv.glmnet(X, y, family = family, lambda = lams, standardize = FALSE, cox.ties = "efron", foldid = folds + 1)
}
clocks <- function() c(as.numeric(Sys.time()), sum(proc.time()[1:2]))
timed <- function() {
  start <- clocks(); fit <<- call(); taken <- clocks() - start
  # R counts processor time in whole milliseconds, so the wall clock is the closer bound on a short call.
  if (Sys.getenv("BENCHMARK_CLOCK") == "processor") min(taken + c(0, 0.001)) else taken[1]
}

invisible(gc())
cat("5", file = "/proc/self/clear_refs")
before <- resident("VmRSS")
say("ready")
times <- timed()
say(resident("VmHWM") - before)
while (sum(times) < 0.5 && length(times) < 30) times <- c(times, timed())
say(min(times))

if (!is.null(folds)) fit <- fit$glmnet.fit
betas <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
K <- length(betas); L <- ncol(betas[[1]])
intercepts <- matrix(if (is.null(fit$a0)) 0 else fit$a0, K, L)
triples <- lapply(seq_len(K), function(k) {
  entries <- summary(betas[[k]])
  rbind(c(entries$j, 1:L) - 1, c(entries$i - 1, rep(shape[2], L)) * K + k - 1, c(entries$x, intercepts[k, ]))
})
writeBin(as.numeric(unlist(triples)), file.path(args[1], "solutions"))
