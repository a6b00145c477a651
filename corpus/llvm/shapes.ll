; Correct functions in the shapes that a reader of stack maps can get wrong.
target triple = "x86_64-unknown-linux-gnu"
target datalayout = "e-m:e-i64:64-f80:128-n8:16:32:64-S128-ni:1"

@total = global i64 40
@squares = internal constant [4 x i32] [i32 0, i32 1, i32 4, i32 9]

declare void @collect()
declare void @throw()
declare i32 @personality(...)
declare void @llvm.memcpy.p1i8.p1i8.i64(i8 addrspace(1)*, i8 addrspace(1)*, i64, i1)
declare void @llvm.experimental.stackmap(i64, i32, ...)
declare i64 @llvm.experimental.patchpoint.i64(i64, i32, i8*, i32, ...)

; One id for two statepoints, with deopt operands of every kind.
define i64 @deopt(i64 addrspace(1)* %object, i32 %count) gc "statepoint-example" {
  call void @collect() #0 [ "deopt"(i32 -3, i64 81985529216486895, i32 %count, i64 addrspace(1)* %object) ]
  call void @collect() #0
  %value = load i64, i64 addrspace(1)* %object
  ret i64 %value
}

; Neither record is a statepoint, though the first looks like one and follows a call.
define i64 @plain(i64 %a, i64 %b) {
  %slot = alloca i64
  call void @collect()
  call void (i64, i32, ...) @llvm.experimental.stackmap(i64 1, i32 0, i32 0, i32 0, i32 0)
  %c = call i64 (i64, i32, i8*, i32, ...) @llvm.experimental.patchpoint.i64(i64 2, i32 16, i8* null, i32 0, i64 %a, i64* %slot)
  %sum = add i64 %b, %c
  ret i64 %sum
}

; Two references in one location.
define void @vector(<2 x i64 addrspace(1)*> addrspace(1)* %pair) gc "statepoint-example" {
  %both = load <2 x i64 addrspace(1)*>, <2 x i64 addrspace(1)*> addrspace(1)* %pair
  call void @collect()
  store <2 x i64 addrspace(1)*> %both, <2 x i64 addrspace(1)*> addrspace(1)* %pair
  ret void
}

; A jump table, a constant array, a variable, and a call within the file.
define i64 @dispatch(i64 addrspace(1)* %object, i64 %case) gc "statepoint-example" {
  switch i64 %case, label %none [ i64 0, label %load  i64 1, label %square  i64 2, label %count
                                  i64 3, label %call  i64 4, label %scale ]
load:
  call void @collect()
  %value = load i64, i64 addrspace(1)* %object
  ret i64 %value
square:
  %index = load i64, i64 addrspace(1)* %object
  %element = getelementptr [4 x i32], [4 x i32]* @squares, i64 0, i64 %index
  %narrow = load i32, i32* %element
  %wide = zext i32 %narrow to i64
  ret i64 %wide
count:
  %before = load volatile i64, i64* @total
  %more = add i64 %before, 2
  store volatile i64 %more, i64* @total
  %after = load volatile i64, i64* @total
  ret i64 %after
call:
  %result = call i64 @deopt(i64 addrspace(1)* %object, i32 0)
  %negated = sub i64 0, %result
  ret i64 %negated
scale:
  %whole = load i64, i64 addrspace(1)* %object
  %real = sitofp i64 %whole to double
  %scaled = fmul double %real, 1234.5
  %rounded = fptosi double %scaled to i64
  ret i64 %rounded
none:
  ret i64 -1
}

; The code after `throw` belongs to another path, on which `%object` is not relocated.
define i64 @checked(i64 addrspace(1)* %object, i64 %index) noinline gc "statepoint-example" {
  %is_negative = icmp slt i64 %index, 0
  br i1 %is_negative, label %fail, label %pass
fail:
  call void @throw()
  unreachable
pass:
  %value = load i64, i64 addrspace(1)* %object
  call void @collect()
  %sum = add i64 %value, %index
  ret i64 %sum
}

; The landing pad needs a reference, and a register that `checked` saves.
define i64 @guarded(i64 addrspace(1)* %object, i64 %index) gc "statepoint-example" personality i32 (...)* @personality {
  %shifted = sub i64 %index, 100
  %result = invoke i64 @checked(i64 addrspace(1)* %object, i64 %shifted) to label %done unwind label %pad
done:
  ret i64 %result
pad:
  %token = landingpad token cleanup
  %value = load i64, i64 addrspace(1)* %object
  %product = mul i64 %value, %index
  ret i64 %product
}

; LLVM calls `memcpy`, with no statepoint.
define void @copy(i8 addrspace(1)* %to, i8 addrspace(1)* %from, i64 %length) gc "statepoint-example" {
  call void @collect()
  call void @llvm.memcpy.p1i8.p1i8.i64(i8 addrspace(1)* %to, i8 addrspace(1)* %from, i64 %length, i1 false)
  ret void
}

define i64 @forward(i64 (i64)* %function, i64 %argument) {
  %result = tail call i64 %function(i64 %argument)
  ret i64 %result
}

attributes #0 = { "statepoint-id"="5" }
