# Cross-validate C5.0: Rscript c50.R DIRECTORY USE_RULES [ACTUAL PREDICTED COST]...
# Reads DIRECTORY/table.csv, whose last two columns are the class and the fold index.
# Rows with a negative fold index are only used for training.
# Writes predicted.txt (the predictions, in fold order) and fits.csv (one row per fold).
suppressMessages(library(C50))
arguments <- commandArgs(TRUE)
setwd(arguments[1])
table <- read.csv("table.csv", na.strings = "", stringsAsFactors = TRUE)
folds <- table$fold
labels <- table[[ncol(table) - 1]]
features <- table[seq_len(ncol(table) - 2)]

costs <- NULL
if (length(arguments) > 2) {
  costs <- 1 - diag(nlevels(labels))
  dimnames(costs) <- list(levels(labels), levels(labels))
  cost_entries <- matrix(arguments[-(1:2)], ncol = 3, byrow = TRUE)
  # The rows of the cost matrix are the predicted classes.
  costs[cost_entries[, 2:1, drop = FALSE]] <- as.numeric(cost_entries[, 3])
}

predicted <- character()
fits <- NULL
for (test_fold in sort(unique(folds[folds >= 0]))) {
  x <- features[folds != test_fold, , drop = FALSE]
  y <- labels[folds != test_fold]
  fit_time <- system.time(model <- C5.0(x, y, rules = as.logical(arguments[2]), costs = costs))
  rule_lines <- grep("^conds=", strsplit(model$rules, "\n")[[1]], value = TRUE)
  condition_counts <- as.numeric(sub('^conds="([0-9]+)".*', "\\1", rule_lines))
  reported_seconds <- as.numeric(sub("(?s).*Time: ([0-9.]+) secs.*", "\\1", model$output, perl = TRUE))
  fits <- rbind(fits, data.frame(
    rules = length(condition_counts),
    conditions = sum(condition_counts),
    seconds = fit_time[["elapsed"]],
    reported_seconds = reported_seconds
  ))
  predicted <- c(predicted, as.character(predict(model, features[folds == test_fold, , drop = FALSE])))
}
writeLines(predicted, "predicted.txt")
write.csv(fits, "fits.csv", row.names = FALSE)
