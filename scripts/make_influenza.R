# Writes the data of equichange.datasets.influenza(). Needs qusage (Debian: r-bioc-qusage).
# Run from the repository's root: Rscript scripts/make_influenza.R
data(fluExample, package = "qusage")
chosen <- flu.meta[flu.meta$Hours.Numeric %in% c(0, 69, 93), ]
samples <- data.frame(
  sample = chosen$SampleID,
  subject = chosen$Subject,
  hours = as.integer(chosen$Hours.Numeric),
  outcome = ifelse(chosen$Condition == "sx", "symptomatic", "asymptomatic"),
  sex = tolower(chosen$Gender)
)
folder <- "src/equichange/datasets/data"
write.csv(samples, file.path(folder, "influenza_samples.csv"), row.names = FALSE, quote = FALSE)
write.csv(round(eset.full[, samples$sample], 4), gzfile(file.path(folder, "influenza_expression.csv.gz")), quote = FALSE)
